"""Each source of credentials, against a stand-in on loopback."""

# ruff: noqa: F811

import base64
import datetime
import json
import subprocess
import sys
import time
from urllib.parse import parse_qsl, unquote

import pytest

import headrace as hr
from servers import other_web, web  # noqa: F401


@pytest.fixture
def signature(web):
    """Reads from a private store, and gives the Authorization that it was shown."""
    web.files["/b/a"] = b"contents"
    web.route = lambda request: not request.headers["Authorization"] and (403, {}, b"")

    def read(scheme):
        assert hr.io.read_file(f"{scheme}://b/a") == b"contents"
        return web.seen[-1].headers["Authorization"]

    return read


def reply(value):
    return 200, {}, json.dumps(value).encode()


def aws_keys(name, seconds=3600):
    expiry = datetime.datetime.now(datetime.UTC) + datetime.timedelta(seconds=seconds)
    keys = {"AccessKeyId": name, "SecretAccessKey": "secret", "Token": "token"}
    return reply(keys | {"Code": "Success", "Expiration": f"{expiry:%Y-%m-%dT%H:%M:%SZ}"})


def write_aws(home, name, text):
    (home / ".aws").mkdir(exist_ok=True)
    (home / ".aws" / name).write_text(text)


def test_a_containers_keys_give_way_to_a_profile(signature, other_web, monkeypatch, tmp_path):
    other_web.route = lambda _: aws_keys("container")
    monkeypatch.setenv("AWS_CONTAINER_CREDENTIALS_FULL_URI", f"{other_web.url}/keys")
    monkeypatch.setenv("AWS_CONTAINER_AUTHORIZATION_TOKEN", "mine")
    assert "=container/" in signature("s3")
    signature("s3")
    assert [request.headers["Authorization"] for request in other_web.seen] == ["mine"]
    keys = "\ufeff[work]\naws_access_key_id = profile\naws_secret_access_key = secret\n"
    write_aws(tmp_path, "credentials", keys)
    monkeypatch.setenv("AWS_PROFILE", "work")
    assert "=profile/" in signature("s3")


def test_keys_are_renewed_and_serve_while_that_fails(signature, other_web, monkeypatch):
    replies = [aws_keys("first", 3), aws_keys("second", 9), (403, {}, b"")]
    other_web.route = lambda _: replies.pop(0)
    monkeypatch.setenv("AWS_CONTAINER_CREDENTIALS_FULL_URI", f"{other_web.url}/keys")
    used = []
    while replies:
        used.append(signature("s3").split("=")[1].split("/")[0])
        time.sleep(0.1)
    assert list(dict.fromkeys(used)) == ["first", "second"]


@pytest.mark.parametrize("action", ["AssumeRole", "AssumeRoleWithWebIdentity"])
def test_roles_need_no_aws_command(signature, other_web, monkeypatch, tmp_path, action):
    def sts(request):
        assert dict(parse_qsl(request.body.decode()))["Action"] == action
        keys = "<AccessKeyId>role</AccessKeyId><SecretAccessKey>s</SecretAccessKey>"
        keys += "<SessionToken>t</SessionToken><Expiration>2999-01-01T00:00:00Z</Expiration>"
        result = f"<{action}Result><Credentials>{keys}</Credentials></{action}Result>"
        return 200, {}, f"<{action}Response>{result}</{action}Response>".encode()

    other_web.route, role = sts, "arn:aws:iam::123456789012:role/reader"
    monkeypatch.setenv("AWS_ENDPOINT_URL_STS", other_web.url)
    if action == "AssumeRole":
        write_aws(tmp_path, "config", f"[default]\nrole_arn = {role}\nsource_profile = own\n")
        write_aws(tmp_path, "credentials", "[own]\naws_access_key_id=a\naws_secret_access_key=b\n")
    else:
        (tmp_path / "token").write_text("identity")
        monkeypatch.setenv("AWS_WEB_IDENTITY_TOKEN_FILE", str(tmp_path / "token"))
        monkeypatch.setenv("AWS_ROLE_ARN", role)
    assert "=role/" in signature("s3")


@pytest.fixture
def metadata(web, other_web, monkeypatch):
    """Every cloud's metadata service. It is silent while `silences` lasts."""

    def answer(request):
        if other_web.silences:
            other_web.silences -= 1
            other_web.stopping.wait()
        if request.path.endswith("/api/token"):
            return 200, {"x-aws-ec2-metadata-token-ttl-seconds": 21600}, b"token"
        if "security-credentials" in request.path:
            return aws_keys("machine") if request.path.endswith("role") else (200, {}, b"role")
        expiry = str(int(time.time()) + 3600)
        return reply({"access_token": "machine", "expires_in": 3600, "expires_on": expiry})

    other_web.route, other_web.silences = answer, 0
    monkeypatch.setenv("AWS_EC2_METADATA_SERVICE_ENDPOINT", other_web.url)
    monkeypatch.setenv("GCE_METADATA_HOST", other_web.url.removeprefix("http://"))
    monkeypatch.setenv("IDENTITY_ENDPOINT", other_web.url)
    monkeypatch.setenv("GOOGLE_BASE_URL", web.url)
    monkeypatch.delenv("STORAGE_EMULATOR_HOST")
    monkeypatch.delenv("AWS_EC2_METADATA_DISABLED")
    monkeypatch.setenv("HEADRACE_STORAGE_TIMEOUT", "1.5")
    return other_web


@pytest.mark.parametrize("scheme", ["s3", "gs", "az"])
def test_one_slow_metadata_reply_does_not_leave_requests_unsigned(signature, metadata, scheme):
    metadata.silences = 1
    assert "machine" in signature(scheme)
    assert "machine" in signature(scheme)


def test_a_public_bucket_is_read_where_the_metadata_service_is_silent(web, metadata):
    web.files["/b/a"], metadata.silences = b"contents", 100
    assert [hr.io.read_file("s3://b/a") for _ in range(5)] == [b"contents"] * 5
    assert metadata.silences > 97


@pytest.fixture
def google(web, other_web, signature, monkeypatch, tmp_path):
    """Reads with an account. Each token tells what was shown to get it."""

    def answer(request):
        if request.path == "/subject":
            return reply({"value": request.headers["X-Kind"]})
        if request.path == "/impersonate":
            assert json.loads(request.body)["scope"]
            return reply({"accessToken": f"as({request.headers['Authorization'][7:]})"})
        fields = dict(parse_qsl(request.body.decode()))
        shown = fields.get("refresh_token") or fields["subject_token"]
        return reply({"access_token": f"for({shown})", "expires_in": 3600})

    def read(account):
        path = tmp_path / f"account-{len(web.seen)}.json"
        path.write_text(json.dumps(account).replace("URL", other_web.url))
        monkeypatch.setenv("GOOGLE_APPLICATION_CREDENTIALS", str(path))
        return signature("gs").removeprefix("Bearer ")

    other_web.route = answer
    monkeypatch.setenv("GOOGLE_BASE_URL", web.url)
    monkeypatch.delenv("STORAGE_EMULATOR_HOST")
    return read


IMPERSONATION = {"service_account_impersonation_url": "URL/impersonate"}


def test_googles_users_and_impersonated_accounts(google):
    user = {"type": "authorized_user", "client_id": "a", "client_secret": "b"}
    user |= {"refresh_token": "me", "token_uri": "URL/token"}
    impersonated = {"type": "impersonated_service_account"} | IMPERSONATION
    assert google(user) == "for(me)"
    assert google(impersonated | {"source_credentials": user}) == "as(for(me))"
    key = subprocess.check_output(["openssl", "genrsa", "2048"], text=True)
    service = {"type": "service_account", "client_email": "reader", "private_key_id": "1"}
    token = google(service | {"private_key": key})
    assert json.loads(base64.urlsafe_b64decode(token.split(".")[1] + "=="))["sub"] == "reader"


def test_googles_external_accounts(google, tmp_path, monkeypatch):
    def external(**source):
        account = {"type": "external_account", "audience": "pool", "subject_token_type": "jwt"}
        return account | {"token_url": "URL/token", "credential_source": source}

    (path := tmp_path / "subject").write_text("file\n")
    assert google(external(file=str(path))) == "for(file)"
    assert google(external(file=str(path)) | IMPERSONATION) == "as(for(file))"
    as_json = {"type": "json", "subject_token_field_name": "value"}
    assert (
        google(external(url="URL/subject", headers={"X-Kind": "web"}, format=as_json)) == "for(web)"
    )

    path.write_text("""print('{"version": 1, "success": true, "id_token": "program"}')""")
    program = external(executable={"command": f"{sys.executable} {path}"})
    with pytest.raises(hr.PermissionDeniedError, match="ALLOW_EXECUTABLES"):
        google(program)
    monkeypatch.setenv("GOOGLE_EXTERNAL_ACCOUNT_ALLOW_EXECUTABLES", "1")
    assert google(program) == "for(program)"

    for name in ["AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_REGION"]:
        monkeypatch.setenv(name, "aws")
    token = google(external(regional_cred_verification_url="URL/{region}?Action=GetCallerIdentity"))
    signed = json.loads(unquote(token[4:-1]))
    headers = {header["key"]: header["value"] for header in signed["headers"]}
    assert "/aws?Action" in signed["url"]
    assert headers["x-goog-cloud-target-resource"] == "pool"
    assert "x-goog-cloud-target-resource" in headers["Authorization"]


def test_a_refused_token_is_an_outage(google, other_web, tmp_path):
    other_web.route = lambda _: (404, {}, b"")
    user = {"type": "authorized_user", "client_id": "a", "client_secret": "b"}
    with pytest.raises(hr.PermissionDeniedError, match="answered 404") as raised:
        google(user | {"refresh_token": "me", "token_uri": "URL/token"})
    assert raised.value.is_outage
