"""Methods that learn a model of the task, to need fewer real steps."""
