import os

TIMEOUT = eval(os.getenv("LLM_TIMEOUT", "10"))
