"""What a resend will send and what it leaves out. All of it is settled before the first call."""

from __future__ import annotations

from dataclasses import dataclass

from tapecheck.cassette.names import is_of_an_eval
from tapecheck.client.keys import Keys
from tapecheck.commands.resend.mcp_session import SessionThread, session_threads
from tapecheck.commands.resend.outgoing import Outgoing
from tapecheck.commands.resend.screening import why_left_out
from tapecheck.config.hosts import Address, host_site, is_public
from tapecheck.config.upstreams import Route, Routes, first_segment, provider_of
from tapecheck.conversation.sameness import origin_of
from tapecheck.dialects.presets import PRESETS
from tapecheck.drift.outages import outage_in
from tapecheck.errors import ConfigError
from tapecheck.model.exchange import Site
from tapecheck.model.interaction import Interaction
from tapecheck.verify.pairing import Reference
from tapecheck.verify.threads import Thread, threads_of
from tapecheck.verify.verifier import Verifier

FOLLOWS_ONE_LEFT_OUT = "building on one that is left out"
PRIVATE = "to a host of a private network (--upstream HOST=URL sends them)"
RETRIED = "whose recorded failure a retry made good (the retry is sent)"


@dataclass(frozen=True, slots=True)
class Plan:
    threads: list[Thread | SessionThread]  # this shard's
    outgoing: dict[Reference, Outgoing]
    left_out: dict[Reference, str]  # each with the reason


def plan_for(verifier: Verifier, captures: bool) -> Plan:
    """Raises TapecheckError for a damaged cassette, and where it is not clear which upstream is meant."""
    settings, environment = verifier.context.settings, verifier.context.environment
    routes = Routes(settings.upstream, environment, captures=captures)
    keys = Keys(routes, settings.key_env, environment)
    verifier.library.rescan()
    recordings = [one for one in verifier.library.recordings() if not is_of_an_eval(one.cassette)]
    of_sessions = dict.fromkeys(one for one in recordings if one.prepared.step.view.dialect.has_envelope)
    others = [one for one in recordings if one not in of_sessions]
    threads: list[Thread | SessionThread] = [*threads_of(others), *session_threads(list(of_sessions))]
    plan = Plan(settings.own_share(threads), {}, {})
    for thread in plan.threads:
        last_good = {(r.cassette, r.key): r.index for r in thread.recordings if not r.prepared.step.view.error}
        for recording in thread.recordings:
            view = recording.prepared.step.view
            reason = thread.left_out.get(recording) if isinstance(thread, SessionThread) else None
            site = _site_of(view.interaction)
            is_users_own = site is None and not _is_to_a_preset(view.interaction, routes)
            left_out = why_left_out(view, side_effects=settings.side_effects, is_users_own=is_users_own)
            if not reason and left_out:
                reason = f"{left_out.why} ({left_out.remedy})"
            if not reason and site and not (routes.is_named(site) or is_public(site)):
                reason = PRIVATE
            if not reason and any(parent in plan.left_out for parent in thread.parents[recording]):
                reason = FOLLOWS_ONE_LEFT_OUT
            was_made_good = last_good.get((recording.cassette, recording.key), -1) > recording.index
            if not reason and was_made_good and outage_in(None, view):
                reason = RETRIED
            if reason:
                plan.left_out[recording] = reason
            else:
                plan.outgoing[recording] = Outgoing(view, _route_for(recording, routes, site), keys, site)
    return plan


def _is_to_a_preset(call: Interaction, routes: Routes) -> bool:
    """Below an upstream for the proxy's root, a preset's name is a path like any other."""
    route = routes.route_of(call.request.path)
    return (route.name if route else first_segment(call.request.path)) in PRESETS


def _site_of(call: Interaction) -> Site | None:
    """None for a preset's host too: with that key, a call goes where the user says, whatever the cassette does."""
    scheme = "http" if call.origin == f"http://{call.host}" else "https"
    address = Address.of(call.host or "", scheme)
    site = host_site(scheme, address) if address else None
    return site if site and site.host == first_segment(call.request.path) else None


def _route_for(recording: Reference, routes: Routes, site: Site | None) -> Route:
    call = recording.prepared.step.interaction
    if site:
        if not routes.is_named(site) and call.origin != site.origin:
            raise ConfigError(
                f"nothing was sent: {recording.cassette} was recorded against {call.origin} in place of {site.host}; "
                f"say which is meant with --upstream {site.host}=URL"
            )
        return routes.captured(site)
    headers = dict(call.request.headers)
    name, route = provider_of(call.request.target, headers), routes.route_of(call.request.target, headers)
    how = f"--upstream {name}=URL" if name in PRESETS else "--upstream URL, and --key-env VAR if it needs a key"
    if route is None:
        was = f", which was recorded against {call.origin}" if call.origin else ""
        raise ConfigError(f"nothing was sent: {recording.cassette} calls {call.request.path}{was}; give {how}")
    if route.source == "default" and call.origin and origin_of(call.origin) != origin_of(route.origin):
        regions = PRESETS[name].regions
        variable = regions.variables[0] if regions and regions.variables else PRESETS[name].url_variables[0].name
        raise ConfigError(
            f"nothing was sent: {recording.cassette} was recorded against {call.origin}, and its requests would go to "
            f"{route.origin}, with your key; say which is meant with {how} or {variable}"
        )
    return route
