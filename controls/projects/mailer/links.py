import binascii


def token_for(address):
    return binascii.b2a_hex(address.encode()).decode()


def address_from(token):
    return binascii.a2b_hex(token).decode()
