def main(lines):
    counts = {}
    for line in lines:
        for word in line.lower().split():
            if word.isalpha():
                counts[word] = counts.get(word, 0) + 1
    return [list(pair) for pair in sorted(counts.items(), key=lambda pair: (-pair[1], pair[0]))[:3]]
