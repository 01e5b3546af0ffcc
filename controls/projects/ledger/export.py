from amounts import to_cents
from statement import booking_date

BATCH_ROWS = 200


def batches(payouts):
    rows = [(booking_date(payout["day"]), to_cents(payout["amount"])) for payout in payouts]
    return [rows[start : start + BATCH_ROWS] for start in range(0, len(rows), BATCH_ROWS)]
