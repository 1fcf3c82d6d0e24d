import hashlib
import random

from town.service.payments.keccak import keccak_256


def test_the_permutation_is_that_of_sha3():
    for size in range(0, 136, 5):
        data = random.Random(size).randbytes(size)
        assert keccak_256(data, padding=6) == hashlib.sha3_256(data).digest()


def test_the_padding_is_that_of_ethereum():
    assert keccak_256(b"transfer(address,uint256)").hex().startswith("a9059cbb")
