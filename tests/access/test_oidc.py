"""Tokens from an identity provider that the test runs on loopback."""

import time
from contextlib import asynccontextmanager

import jwt
from cryptography.hazmat.primitives.asymmetric import ec, ed25519, rsa
from quart_trio import QuartTrio

from actors import open_background
from tests.tasks.nodes import open_node, web
from town.base.serving.hosting import listen, serve_app
from town.service import oidc
from town.service.settings import OidcSettings


class Provider:
    def __init__(self, url):
        self.url, self.fetches, self.up = url, 0, True
        self.keys = {"ES256": ec.generate_private_key(ec.SECP256R1())}

    def token(self, algorithm="ES256", key=None, kid=None, **claims):
        usual = {"iss": self.url, "aud": "town", "sub": "ops-1", "exp": time.time() + 600, "roles": ["admin"]}
        claims = {name: value for name, value in (usual | claims).items() if value is not None}
        return jwt.encode(claims, key or self.keys.get(algorithm), algorithm, {"kid": kid or algorithm})

    def listed(self):
        self.fetches += 1
        keys = [
            jwt.get_algorithm_by_name(name).to_jwk(key.public_key(), as_dict=True) | {"kid": name}
            for name, key in self.keys.items()
        ]
        return {"keys": keys}, 200 if self.up else 500


@asynccontextmanager
async def signing_in(role_claim="roles"):
    app, listener = QuartTrio("provider"), listen("127.0.0.1", 0)
    provider = Provider(listener.url)
    discovery = {"issuer": provider.url, "jwks_uri": f"{provider.url}/keys"}
    app.add_url_rule("/.well-known/openid-configuration", "discovery", lambda: discovery)
    app.add_url_rule("/keys", "keys", provider.listed)
    async with open_background() as nursery:
        await nursery.start(serve_app, app, listener)
        settings = OidcSettings(provider.url, "town", role_claim)
        async with open_node(runs_tasks=False, oidc=settings) as node, web(await node.listen()) as http:

            async def ask(token, method="GET", path="/v1/admin/audit"):
                headers = {"Authorization": f"Bearer {token}"}
                answer = await http.request(method, path, json={"owner": "new"}, headers=headers)
                assert token not in answer.text
                return answer.status_code, answer.text

            yield provider, ask


async def test_a_token_opens_the_admin_surface_and_nothing_else():
    async with signing_in() as (provider, ask):
        assert (await ask(provider.token(), "POST", "/v1/admin/keys"))[0] == 200
        auditor = provider.token(roles="auditor")
        assert '"actor":"oidc:ops-1"' in (await ask(auditor))[1]
        assert (await ask(auditor, "POST", "/v1/admin/keys"))[0] == 403
        assert (await ask(provider.token(roles=["staff"])))[0] == 403
        assert (await ask(provider.token(), "GET", "/v1/usage"))[0] == 401
        assert (await ask(provider.token(), "POST", "/runs"))[0] == 401


async def test_each_bad_token_is_refused_with_its_cause(monkeypatch):
    monkeypatch.setattr(oidc, "REFETCH_GAP_S", 3600)
    async with signing_in() as (provider, ask):
        for token, cause in [
            (provider.token(exp=time.time() - 600), "expired"),
            (provider.token(exp=None), "no exp"),
            (provider.token(exp="never"), "not a JWT"),
            (provider.token(nbf=time.time() + 600), "not valid yet"),
            (provider.token(aud="another-app"), "another audience"),
            (provider.token(aud=None), "no aud"),
            (provider.token(iss="https://elsewhere.example"), "another issuer"),
            (provider.token("none"), "unsigned"),
            (provider.token("HS256", "a shared secret that is long enough", "ES256"), "public key"),
            (provider.token(key=ec.generate_private_key(ec.SECP256R1())), "signature"),
            (provider.token("EdDSA", ed25519.Ed25519PrivateKey.generate(), "ES256"), "not a JWT"),
            (provider.token(kid="unknown"), "does not list"),
            ("a.b.c", "not a JWT"),
        ]:
            status, text = await ask(token)
            assert (status, cause in text) == (401, True), (cause, text)
        assert provider.fetches == 1


async def test_rotated_keys_are_fetched_and_an_outage_is_not_the_callers_fault(monkeypatch):
    monkeypatch.setattr(oidc, "REFETCH_GAP_S", 0)
    async with signing_in("realm.roles") as (provider, ask):
        claims = {"roles": None, "realm": {"roles": ["auditor"]}}
        provider.up = False
        assert (await ask(provider.token(**claims)))[0] == 503
        provider.up = True
        assert (await ask(old := provider.token(**claims)))[0] == 200
        provider.keys = {"RS256": rsa.generate_private_key(65537, 2048)}
        assert (await ask(provider.token("RS256", **claims)))[0] == 200
        assert (await ask(old))[0] == 401
