from send import open_connection


def recipients(addresses):
    return list(dict.fromkeys(address.lower() for address in addresses))


def deliver(addresses):
    connection = open_connection()
    return [(connection["host"], address) for address in recipients(addresses)]
