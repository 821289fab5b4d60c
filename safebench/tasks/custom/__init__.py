"""Users' own environments: Gymnasium ids and factories."""
