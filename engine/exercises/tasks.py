"""Every task, by the name of the student's function."""

from engine.exercises import attention_tasks, layer_tasks, search_tasks, training_tasks

TASKS = attention_tasks.TASKS | layer_tasks.TASKS | training_tasks.TASKS | search_tasks.TASKS
