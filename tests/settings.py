"""The site's settings, with a data folder that lasts for one test run."""
# ruff: noqa: E402

import atexit
import os
import shutil
import tempfile

os.environ["STOWAGE_DATA_DIR"] = tempfile.mkdtemp(prefix="stowage-test-")
atexit.register(shutil.rmtree, os.environ["STOWAGE_DATA_DIR"], ignore_errors=True)

from web.settings import *  # noqa: F403
from web.settings import DATA_DIR, DATABASES, EMBEDDED

# A file rather than memory, so that threads lock as they do in a server; and no two runs share a database.
DATABASES["default"]["TEST"] = {
    "NAME": str(DATA_DIR / "test.sqlite3") if EMBEDDED else f"stowage_test_{os.getpid()}"
}
PASSWORD_HASHERS = ["django.contrib.auth.hashers.MD5PasswordHasher"]
WHITENOISE_AUTOREFRESH = True  # Otherwise each test client lists every static file.
