"""No secret of a program's reaches a profile, a page or an export."""

import io
import sys
import zipfile

import pytest
import zstandard
from recording import record
from support import heapsnap

from heapsnap.analysis.privacy import mask_arguments, mask_code


@pytest.mark.parametrize(
    "line",
    [
        'SECRET_KEY = "hunter2"',
        "DATABASES = {'USER': 'app', 'PASSWORD': 'hunter2', 'PORT': 5432}",
        'apiKey: str = b"hunter2"',
        'connect(host="db", password="hunter2")',
        'token = os.environ.get("API_TOKEN", "hunter2")',
        'SIGNING_KEY = b64decode("hunter2hunter2")',
        'URL = "postgres://app:hunter2@db/shop"',
        'URL = "https://hunter2@example.org/repo.git"',
        'get("https://example.org/?a=1&access_token=hunter2")',
        'dsn = "host=db password=hunter2"',
        'headers["Authorization"] = "Bearer hunter2"',
        'static const char db_password[32] = "hunter2";',
        '#define API_KEY "hunter2"',
        'client.set_password("hunter2");',
        'PRIVATE_KEY = """-----BEGIN hunter2',
        "rows = load()  # password: hunter2",
    ],
)
def test_a_secret_in_code_is_masked(line):
    assert "hunter2" not in mask_code(line) and mask_code(line)[:4] == line[:4]


@pytest.mark.parametrize(
    "line",
    [
        "seen[key] = row",
        'rows.sort(key=lambda row: row["name"])',
        'tokens = text.split("some separator")',
        'monkey = "a long banana"',
        'get("https://example.org:8080/a@b")',
        "cache[key] = bytes(100_000)",
    ],
)
def test_ordinary_code_stays(line):
    assert mask_code(line) == line


def test_secrets_in_arguments_are_masked():
    words = ("env", "API_TOKEN=a b", "app", "--password=c", "--db-password", "d", "--keyboard", "us", "redis://:e@h")
    masked = ("env", "API_TOKEN=***", "app", "--password=***", "--db-password", "***", *words[6:8], "redis://:***@h")
    assert mask_arguments(words) == masked
    assert mask_arguments(("sh", "-c", "A=1 API_KEY=a app --token b -n 3"))[2] == "A=1 API_KEY=*** app --token *** -n 3"


def text_of(path):
    with zipfile.ZipFile(path) as archive:
        return zstandard.ZstdDecompressor().stream_reader(io.BytesIO(archive.read("profile.json.zst"))).read().decode()


@pytest.fixture
def app(tmp_path):
    (tmp_path / "settings.py").write_text('STRIPE = ["sk_live_" + "unnamed"]\nPASSWORD = "hunter2" * 100_000\n')
    (tmp_path / "app.py").write_text("import settings\nrows = [bytes(1000) for _ in range(5000)]\n")
    return ["env", "API_TOKEN=hunter2", sys.executable, tmp_path / "app.py", "--db-password", "hunter2", "extra"]


def test_a_profile_has_only_the_lines_that_reports_show_and_no_secret(app, tmp_path):
    profile = record(tmp_path, *app)
    assert set(profile.sources.values()) >= {"rows = [bytes(1000) for _ in range(5000)]", 'PASSWORD = "***" * 100_000'}
    assert "hunter2" not in text_of(tmp_path / "out.hs") and "sk_live" not in text_of(tmp_path / "out.hs")
    assert "extra" in heapsnap("export", "--format=json", tmp_path / "out.hs").stdout.split('"command"')[1][:400]
    assert '"extra"' not in heapsnap("export", "--format=json", "--no-source", tmp_path / "out.hs").stdout


def test_no_source_leaves_out_all_text_and_arguments(app, tmp_path):
    profile = record(tmp_path, "--no-source", *app)
    assert not profile.sources and [process.command for process in profile.processes] == [("env",), (sys.executable,)]


def test_a_file_that_is_edited_during_the_run_shows_no_text(tmp_path):
    script = tmp_path / "app.py"
    script.write_text("import time\nrows = bytes(10**7)\ntime.sleep(0.05)\nopen(__file__, 'w').write('new\\n' * 9)\n")
    assert not record(tmp_path, sys.executable, script).sources
