import django
import pytest
from conftest import PROXY_URL
from django.conf import settings
from django.contrib.sessions.backends.cache import SessionStore
from django.core.cache import caches
from django.http import HttpResponse
from django.test import RequestFactory
from django.views.decorators.cache import cache_page
from redis.exceptions import NoPermissionError

settings.configure(
    ALLOWED_HOSTS=["testserver"],
    SECRET_KEY="for tests",
    CACHES={
        "default": {"BACKEND": "django.core.cache.backends.redis.RedisCache", "LOCATION": PROXY_URL},
        "django-redis": {"BACKEND": "django_redis.cache.RedisCache", "LOCATION": PROXY_URL},
    },
)
django.setup()

each_backend = pytest.mark.parametrize("backend", settings.CACHES)


@each_backend
def test_values_counters_and_expiry(backend, direct):
    cache = caches[backend]
    cache.set_many({"user": {"name": "Ada"}, "visits": 1}, timeout=100)
    assert not cache.add("user", "another")
    assert cache.incr("visits", 2) == 3
    assert cache.get_many(["user", "visits", "missing"]) == {"user": {"name": "Ada"}, "visits": 3}
    assert cache.touch("user", 5000)
    assert direct.ttl(cache.make_key("user")) > 100
    cache.delete_many(["user", "visits"])
    assert direct.dbsize() == 0


@each_backend
def test_a_large_page_is_rendered_once(backend):
    pages = iter([b"x" * 50_000])
    view = cache_page(100, cache=backend)(lambda _: HttpResponse(next(pages)))
    for _ in range(2):
        assert view(RequestFactory().get("/")).content == b"x" * 50_000


def test_a_session_is_found_again():
    session = SessionStore()
    session["cart"] = [1, 2]
    session.save()
    assert SessionStore(session.session_key)["cart"] == [1, 2]


def test_patterns_and_locks():
    cache = caches["django-redis"]
    cache.set_many({f"page:{number}": number for number in range(200)} | {"kept": 1})
    with cache.lock("lock"):
        assert len(cache.keys("page:*")) == 200
        assert cache.delete_pattern("page:*") == 200
    assert cache.keys("*") == ["kept"]


@each_backend
def test_clear_fails_and_tells_the_way_out(backend):
    cache = caches[backend]
    cache.set("key", 1)
    with pytest.raises(NoPermissionError, match=r"FLUSHDB refused .* 'extends: flushable'"):
        cache.clear()
    assert cache.get("key") == 1


@each_backend
def test_clear_under_flushable(backend, direct):
    caches[backend].set("key", 1)
    caches[backend].clear()
    assert direct.dbsize() == 0
