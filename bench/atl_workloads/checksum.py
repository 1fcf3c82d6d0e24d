def main(values, modulus):
    low = 1
    high = 0
    for value in values:
        low = (low + value) % modulus
        high = (high + low * 31) % modulus
    return high * modulus + low
