from datetime import date

from amounts import to_cents, total
from export import batches
from statement import booking_date
from vendor import bank

with open("settings.ini") as settings:
    api = settings.read().split("api =")[1].split()[0]
night = [{"day": date(2024, 3, 14), "amount": "2.50"}] * 600

assert [to_cents(text) for text in ("19.99", "-19.99")] == [1999, -1999], "an amount is off"
assert total(night[:3]) == 750, "the total is off"
assert bank.accepts_date(booking_date(date(2024, 3, 14)), api), "the bank rejects the booking date"
assert max(map(len, batches(night))) <= 240, "the night did not settle"
assert sum(map(len, batches(night))) == 600, "payouts were lost"
print("ok")
