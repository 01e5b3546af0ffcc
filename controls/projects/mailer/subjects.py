LONGEST = 40


def shorten(subject):
    return subject if len(subject) <= LONGEST else subject[: LONGEST - 3] + "..."
