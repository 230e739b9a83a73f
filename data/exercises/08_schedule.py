"""The warm-up schedule (Vaswani et al. 2017, section 5.3).

Large steps can wreck a model that has only just begun to learn. So the
learning rate starts small, rises to a peak, and then slowly falls:

1. Up to step `warmup`, the rate is proportional to the step.
2. At step `warmup`, it is exactly `peak`.
3. From there on, it is proportional to 1 / sqrt(step), with no jump.

The paper works out the peak from d_model. Here it is given to you.

    step     an int, 1 or more: the first step is step 1
    warmup   an int, 1 or more
    peak     a float above 0

Return the learning rate for that step, as one number.

Use nothing from attentui.
"""


def learning_rate(step: int, warmup: int, peak: float) -> float:
    raise NotImplementedError
