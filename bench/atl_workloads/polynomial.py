def main(coefficients, points, modulus):
    results = []
    for x in points:
        value = 0
        for coefficient in coefficients:
            value = (value * x + coefficient) % modulus
        results.append(value)
    return sum(results)
