"""An LLM is optional and fallible, so every failure becomes None and play goes on."""

import logging
import os

from .questions import Question

PROMPT = (
    "Write one space trivia question. Reply with JSON only: "
    '{"text": "...", "options": [four strings], "answer": index of the right one}'
)
log = logging.getLogger(__name__)


def ask() -> Question | None:
    base_url, key = os.getenv("LLM_BASE_URL"), os.getenv("LLM_API_KEY")
    if not base_url:
        return None
    import httpx  # Only here, since most games never need it and start faster without.

    try:
        response = httpx.post(
            f"{base_url.rstrip('/')}/chat/completions",
            json={"model": os.getenv("LLM_MODEL"), "messages": [{"role": "user", "content": PROMPT}]},
            headers={"Authorization": f"Bearer {key}"} if key else {},
            timeout=float(os.getenv("LLM_TIMEOUT", "10")),
        )
        content = response.raise_for_status().json()["choices"][0]["message"]["content"] or ""
        question = Question.model_validate_json(content[content.find("{") : content.rfind("}") + 1])
    except (httpx.HTTPError, ValueError, LookupError, TypeError, AttributeError) as error:
        log.warning("Using the bank for this turn; check the LLM_ settings: %s", error)
        return None
    return question.model_copy(update={"source": "llm"})
