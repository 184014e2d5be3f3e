from kit import setting


def greet(profile: dict[str, str]) -> str:
    return "Hello, " + (setting(profile, "nickname", "") or setting(profile, "name", "") or "friend")
