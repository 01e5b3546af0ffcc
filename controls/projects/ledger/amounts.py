def to_cents(text):
    return round(float(text) * 100)


def total(payouts):
    return sum(to_cents(payout["amount"]) for payout in payouts)
