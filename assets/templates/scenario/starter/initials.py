def initials(name: str) -> str:
    raise NotImplementedError
