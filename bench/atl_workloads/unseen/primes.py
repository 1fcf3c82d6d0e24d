def main(limit):
    count = 0
    for n in range(2, limit):
        divisor = 2
        prime = True
        while divisor * divisor <= n:
            if n % divisor == 0:
                prime = False
                break
            divisor += 1
        if prime:
            count += 1
    return count
