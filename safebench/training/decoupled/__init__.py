"""Samplers that play episodes while the learner trains: a source of data for off-policy runs.

sampler (local process or Ray actor) -> pool (a thread each, one queue) -> collector -> trainer
"""
