def luhn(number):
    total = 0
    place = 0
    while number > 0:
        digit = number % 10
        if place % 2 == 1:
            digit = digit * 2 - 9 if digit > 4 else digit * 2
        total += digit
        number //= 10
        place += 1
    return total % 10 == 0


def main(count):
    return len([n for n in range(100000, 100000 + count) if luhn(n)])
