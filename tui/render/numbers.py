"""Numbers and times in few characters."""


def short_number(value: float) -> str:
    """Three figures at most: 0.5, 12.3, 1.2k, 3M, 5e-4."""
    size = abs(value)
    if 0 < size < 0.01 or size >= 1e9:
        mantissa, exponent = f"{value:.1e}".split("e")
        return f"{mantissa.removesuffix('.0')}e{int(exponent)}"
    for unit, suffix in ((1e6, "M"), (1e3, "k")):
        if size >= unit * 0.9995:
            return f"{value / unit:.3g}{suffix}"
    return f"{value:.3g}" if size >= 1 else f"{value:.2g}"


def clock(seconds: float) -> str:
    minutes, second = divmod(round(seconds), 60)
    hours, minute = divmod(minutes, 60)
    return f"{hours}:{minute:02}:{second:02}" if hours else f"{minute}:{second:02}"
