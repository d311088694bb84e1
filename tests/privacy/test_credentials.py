"""What counts as a credential or a private path, and what stays readable."""

from pathlib import Path

import pytest

from rlmatrix.model import credentials
from rlmatrix.system.privacy import Mask

VALUE = "S3cr3tValu3"


@pytest.mark.parametrize(
    "text",
    [
        f"postgres://user:{VALUE}@db.invalid/x",
        f"https://{VALUE}@host.invalid/simple",
        f"redis://:{VALUE}@host.invalid",
        f"https://user:a@b{VALUE}@host.invalid",
        f"https://bucket.invalid/a?X-Amz-Signature={VALUE}",
        f"https://hooks.invalid/services/{VALUE}{VALUE}",
        f"Authorization: Bearer {VALUE}",
        f"train.py --hf-token {VALUE}",
        f"train.py --api-key={VALUE}",
        f"wandb.api_key={VALUE}",
        f"{{'AWS_SECRET_ACCESS_KEY': '{VALUE}'}}",
        f"password: {VALUE}",
        f"password: several words, {VALUE}",
        f"DB_PASSWORD=a;{VALUE}",
        f"HF_TOKEN_READ={VALUE}",
        f"API_KEY_PROD={VALUE}",
        f"BUILDKITE_AGENT_TOKEN={VALUE}",
        f"DB_PW={VALUE}",
        f"Server=a;Pwd={VALUE};",
        f"curl -u me:{VALUE} host",
        f"machine host login me password {VALUE}",
        f"os.getenv('DB_PASSWORD', '{VALUE}')",
        f"401 for hf_{VALUE}{VALUE}",
        f"-----BEGIN PRIVATE KEY-----\n{VALUE}\n-----END PRIVATE KEY-----",
    ],
)
def test_a_credential_is_known_by_its_name_or_its_form(text):
    masked = credentials.masked(text)
    assert VALUE not in masked
    assert credentials.masked(masked) == masked


@pytest.mark.parametrize(
    "text",
    [
        "OMP_NUM_THREADS=8 MUJOCO_GL=egl TOKENIZERS_PARALLELISM=false",
        "--max-tokens 128 --pad-token=eos --obs-key pixels --reward_key=reward_v2",
        "KeyError: 'key \"observation\" not found in TensorDict'",
        "SyntaxError: invalid token: expired",
        "--token-file secrets.txt --no-auth train.yaml",
        "--env-key HalfCheetah-v4 ENV_KEY=CartPole-v1 TARGET_KEY=td_target POLICY_KEY=policy",
        "https://huggingface.co/meta-llama/Meta-Llama-3-8B-Instruct",
        "Missing key: 'module.0.Conv2d.weight'",
        "https://github.com/pytorch/rl/commit/0123456789abcdef0123456789abcdef01234567",
        "http://localhost:8000/a@b",
    ],
)
def test_ordinary_settings_stay_readable(text):
    assert credentials.masked(text) == text


def test_code_that_only_handles_a_credential_is_unchanged():
    code = "token = os.environ['HF_TOKEN']\nlogin(api_key=token, password=args.password)\n"
    assert credentials.masked(code, is_code=True) == code


def test_a_known_value_is_masked_however_it_is_quoted():
    mask = Mask(['pa ss"wörd/1'])
    quoted = ['pa ss"wörd/1', 'pa ss\\"w\\u00f6rd/1', "pa%20ss%22w%C3%B6rd%2F1"]
    assert [mask.text(f"<{text}>") for text in quoted] == ["<***>"] * 3


def test_a_short_value_is_masked_only_where_it_stands_alone():
    assert Mask(["tor"]).text("torch says tor") == "torch says ***"


def test_paths_become_relative(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    text = f"{tmp_path}/a.py {Path.home()}/b /home/someone/c /trial/work/d /usr/lib/e"
    assert Mask().text(text) == "./a.py ~/b ~/c ./d /usr/lib/e"


@pytest.mark.timeout(60)
@pytest.mark.parametrize("piece", ["a", "token=", "://a:", "/", "key '", "https://a/", "eyJ"])
def test_a_long_repetitive_line_does_not_stall_the_masking(piece):
    text = piece * (200_000 // len(piece))
    assert Mask().text(f"{text}\nend").endswith("end")
