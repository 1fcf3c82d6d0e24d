import random

import pytest

from town.coordinator.runs.evidence import START, Bookmark, Bookmarks


@pytest.mark.parametrize("seed", range(5))
def test_any_page_starts_shortly_before_its_first_record(seed):
    chance, places = random.Random(seed), [START]
    for seq in range(1, 2000):
        last = places[-1]
        places.append(Bookmark(last.events + chance.randrange(20), last.intents + chance.randrange(20), seq))
    bookmarks = Bookmarks()
    for place in [*places[:900], *places[300:]]:
        bookmarks.note(place)
    for which in (0, 1):
        for count in chance.sample(range(places[-1][which]), 200):
            start = bookmarks.before(count, which)
            assert start == places[start.seq]
            assert 0 <= count - start[which] < 600
        assert bookmarks.before(10**9, which) == places[-1]
