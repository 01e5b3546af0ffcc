def booking_date(day):
    return day.strftime("%Y-%m-%d")
