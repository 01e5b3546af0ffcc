from vendor import smtpkit


def open_connection():
    return smtpkit.connect("mail.example.org", timeout=30)
