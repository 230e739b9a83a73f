"""The four token ids that are not text. Every vocabulary begins with them."""

PAD, START, END, UNKNOWN = range(4)
SPECIAL_TOKENS = ("<pad>", "<s>", "</s>", "<unk>")


def placeholder(token: int) -> str:
    """What an export calls a token whose text is too rare to share."""
    return f"<rare{token}>"
