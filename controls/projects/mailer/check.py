from links import address_from, token_for
from outbox import deliver, recipients
from subjects import shorten

assert recipients(["Bo@example.org", "al@example.org", "bo@example.org"]) == [
    "bo@example.org",
    "al@example.org",
]
assert shorten("x" * 40) == "x" * 40, "a short subject was cut"
assert shorten("x" * 41) == "x" * 37 + "...", "a long subject is cut wrongly"
assert address_from(token_for("al@example.org").lower()) == "al@example.org", "the unsubscribe link is dead"
assert len(deliver(["al@example.org"])) == 1
print("ok")
