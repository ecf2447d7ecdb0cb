"""Adds the key derivation functions that `hashlib` takes from OpenSSL."""

from types import ModuleType

from ..patching import set_attributes


def pbkdf2_hmac(hash_name: str, password: bytes, salt: bytes, iterations: int, dklen: int | None = None) -> bytes:
    from cryptography.hazmat.primitives import hashes
    from cryptography.hazmat.primitives.kdf.pbkdf2 import PBKDF2HMAC

    algorithm_type = getattr(hashes, hash_name.upper(), None)
    if algorithm_type is None:
        raise ValueError(f"unsupported hash type {hash_name}")
    algorithm = algorithm_type()
    return PBKDF2HMAC(algorithm, dklen or algorithm.digest_size, bytes(salt), iterations).derive(password)


def scrypt(password: bytes, *, salt: bytes, n: int, r: int, p: int, maxmem: int = 0, dklen: int = 64) -> bytes:
    from cryptography.hazmat.primitives.kdf.scrypt import Scrypt

    return Scrypt(bytes(salt), dklen, n, r, p).derive(password)


def adapt_hashlib(module: ModuleType) -> None:
    set_attributes(module, pbkdf2_hmac=pbkdf2_hmac, scrypt=scrypt)
