"""Holds the simulators and the agent's requests to PagerDuty's and Microsoft's own libraries."""

import json
import sys

from microsoft_teams.cards import AdaptiveCard, OpenUrlAction, RichTextBlock, TextRun
from pagerduty import EventsApiV2Client


def send_again(url: str, event: dict) -> None:
    """Has PagerDuty's client send what the agent's event says."""
    client = EventsApiV2Client(event["routing_key"], base_url=url)
    if event["event_action"] == "resolve":
        client.resolve(event["dedup_key"])
        return
    payload = event["payload"]
    client.trigger(
        payload["summary"],
        payload["source"],
        dedup_key=event["dedup_key"],
        severity=payload["severity"],
        payload={name: payload[name] for name in ["component", "group", "class"]},
        custom_details=payload["custom_details"],
        links=event.get("links"),
    )


def check_card(card: dict) -> None:
    """Fails on a value or a field that Microsoft's models do not know."""
    del card["$schema"]
    parts = [(AdaptiveCard, card)]
    parts += [(RichTextBlock, block) for block in card["body"]]
    parts += [(TextRun, run) for block in card["body"] for run in block["inlines"]]
    parts += [(OpenUrlAction, action) for action in card.get("actions", [])]
    for model, part in parts:
        unknown = model.model_validate(part).model_extra
        assert not unknown, unknown


body = json.loads(sys.argv[2])
if "attachments" in body:
    check_card(body["attachments"][0]["content"])
else:
    send_again(sys.argv[1], body)
