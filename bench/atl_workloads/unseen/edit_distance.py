def main(left, right):
    above = list(range(len(right) + 1))
    for i, a in enumerate(left):
        row = [i + 1]
        for j, b in enumerate(right):
            row.append(min(above[j + 1] + 1, row[j] + 1, above[j] + (0 if a == b else 1)))
        above = row
    return above[-1]
