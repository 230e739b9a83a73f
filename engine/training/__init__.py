"""From settings and a corpus to a trained run. trainer.py has the loop, learner.py one step."""
