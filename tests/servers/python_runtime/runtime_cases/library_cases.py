import hashlib
import io
import json
import os
import random
import secrets
import sqlite3
import tempfile
import uuid
from contextlib import closing

import orjson
import regex
from cryptography import x509
from cryptography.fernet import Fernet
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec, padding, rsa
from lxml import etree, html, objectify
from PIL import Image

from .assertions import assert_raises

STYLESHEET = """<stylesheet version="1.0" xmlns="http://www.w3.org/1999/XSL/Transform">
    <output method="text"/><template match="/"><value-of select="sum(//b)"/></template></stylesheet>"""


def check_text_libraries():
    assert regex.findall(r"\p{Greek}+", "abc αβγ") == ["αβγ"]
    assert orjson.loads(orjson.dumps({"é": [1.5, None, 2**40]})) == {"é": [1.5, None, 2**40]}
    document = etree.fromstring("<a><b>1</b><b>2</b></a>")
    assert str(etree.XSLT(etree.XML(STYLESHEET))(document)) == "3"
    assert html.fromstring("<p>one<br>two").xpath("//text()") == ["one", "two"]
    assert objectify.fromstring("<a><b>1</b></a>").b + 1 == 2
    with assert_raises(etree.XMLSyntaxError):
        etree.fromstring("<a>")


def check_deep_recursion():
    assert json.dumps(json.loads("[" * 200 + "]" * 200)) == "[" * 200 + "]" * 200

    def recurse_through_c(value):
        return sorted([value], key=recurse_through_c)

    with assert_raises(RecursionError):
        recurse_through_c(0)


def check_images():
    for image_format in ("PNG", "JPEG", "GIF"):
        Image.new("RGB", (16, 8), "white").resize((8, 4)).save(file := io.BytesIO(), image_format)
        image = Image.open(file).convert("RGB")
        assert (image.size, image.getpixel((1, 1))) == ((8, 4), (255, 255, 255))


def check_cryptography(certificate_pem):
    cipher = Fernet(Fernet.generate_key())
    assert cipher.decrypt(cipher.encrypt(b"text")) == b"text"
    key = rsa.generate_private_key(65537, 1024)
    options = (b"text", padding.PKCS1v15(), hashes.SHA256())
    key.public_key().verify(key.sign(*options), *options)
    certificate = x509.load_pem_x509_certificate(certificate_pem.encode())
    certificate.verify_directly_issued_by(certificate)
    # From RFC 6070.
    assert hashlib.pbkdf2_hmac("sha1", b"password", b"salt", 2).hex() == "ea6c014dc72d6f8ccd1ed92ace1d41f0d8de8957"


def insert_row(path):
    with closing(sqlite3.connect(path, timeout=0)) as connection, connection:
        connection.execute("CREATE TABLE IF NOT EXISTS notes (text)")
        connection.execute("INSERT INTO notes VALUES (?)", ["é"])
        return connection.execute("SELECT count(*) FROM notes").fetchone()[0]


def get_random_values():
    with closing(sqlite3.connect(":memory:")) as connection:
        (sqlite_value,) = connection.execute("SELECT hex(randomblob(16))").fetchone()
    private_key = ec.generate_private_key(ec.SECP256R1()).private_numbers().private_value
    values = [random.random(), secrets.token_hex(), uuid.uuid4(), os.urandom(16), tempfile.mktemp()]
    return [*map(str, values), sqlite_value, str(private_key)]
