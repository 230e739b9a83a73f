"""Colours that stay apart for colour-blind eyes, on dark and on light backgrounds."""

from rich.color import blend_rgb, parse_rgb_hex

# Okabe and Ito's palette, with the palest hues darkened for a light background.
_SERIES = {
    False: ("#56b4e9", "#e69f00", "#2fc79b", "#cc79a7", "#f0e442", "#d55e00"),
    True: ("#0072b2", "#c45500", "#007a59", "#a8487f", "#7d7400", "#333333"),
}

# Weak to strong. Lightness moves steadily away from the background, so hue is never the only cue.
_SCALE = {
    False: ("4a6ea8", "4f9bcf", "8cc4c0", "f0c95a", "ffe27a"),
    True: ("7fa8d0", "4a8cc7", "2166ac", "16437e", "0b2350"),
}


def series_colour(index: int, light: bool = False) -> str:
    """The colour of the index-th curve or bar."""
    return _SERIES[light][index % len(_SERIES[light])]


def weight_colour(weight: float, light: bool = False) -> str:
    """The colour of a weight from 0 to 1."""
    stops = _SCALE[light]
    position = (min(weight, 1.0) if weight > 0 else 0.0) * (len(stops) - 1)
    below = min(int(position), len(stops) - 2)
    weaker, stronger = map(parse_rgb_hex, stops[below : below + 2])
    return blend_rgb(weaker, stronger, position - below).hex
