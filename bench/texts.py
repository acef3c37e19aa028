"""What the origin serves and the scrubber searches. The same in every run."""

import base64
import json
import random
import string

# Of real services' tokens, but for the last: `key` is a word that JSON is full of.
PREFIXES = ["ghp_", "sk-proj-", "sk_live_", "xoxb-", "AKIA", "hf_", "", "key_"]


def tokens(count: int) -> list[str]:
    seeded, alphabet = random.Random(1), string.ascii_letters + string.digits
    return [
        PREFIXES[n % len(PREFIXES)] + "".join(seeded.choices(alphabet, k=36)) for n in range(count)
    ]


def samples(size: int) -> dict[str, bytes]:
    seeded = random.Random(2)

    def word() -> str:
        return "".join(seeded.choices(string.ascii_lowercase, k=seeded.randint(2, 9)))

    records = [
        {"id": n, "key": word(), "sha": seeded.randbytes(20).hex(), "text": f"{word()} {word()}"}
        for n in range(size // 64)
    ]
    return {
        "JSON": json.dumps(records).encode()[:size],
        "base64": base64.b64encode(seeded.randbytes(size))[:size],
        "random": seeded.randbytes(size),
    }
