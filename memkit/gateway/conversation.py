"""Reads what the model was sent, and what it did, from the gateway's log."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import takewhile

from memkit.gateway.apis import FREE
from memkit.gateway.apis.base import AskedCall, Input, all_text
from memkit.gateway.log import Exchange, GatewayLog
from memkit.models.transcript import Message, ToolCall
from memkit.transcripts.events import Node


@dataclass
class Conversation:
    """The main agent's and its sub-agents' together, in the order in which they happened."""

    tool_calls: list[ToolCall] = field(default_factory=list)
    messages: list[Message] = field(default_factory=list)
    spoken: list[Message] = field(default_factory=list)
    # Each text that the model was sent, with the number of tool calls that it had asked for by then.
    sent: dict[str, int] = field(default_factory=dict)
    # What went to the endpoint in requests that memkit cannot read. A model may have seen it.
    unread: list[str] = field(default_factory=list)
    offers_tools: bool = False


def is_unread(exchange: Exchange) -> bool:
    request = exchange.request
    return request.method == "POST" and exchange.answered and not (exchange.api or FREE.search(request.url))


def offers_tools(exchange: Exchange) -> bool:
    return bool(exchange.api and exchange.api.tools(Node(exchange.request.body)))


def conversation_of(log: GatewayLog) -> Conversation:
    reader = _Reader()
    answered = [one for one in log.exchanges if one.api and one.answered]
    steps = [(one.request.at, 0, one) for one in log.exchanges if one.api]
    steps += [(one.response.at, 1, one) for one in answered if one.response]
    for turn, (_, is_reply, exchange) in enumerate(sorted(steps, key=lambda step: step[:2])):
        if is_reply:
            reader.read_reply(exchange, turn)
        else:
            reader.read_request(exchange)
    reader.found.unread = [all_text(Node(one.request.body)) for one in log.exchanges if is_unread(one)]
    reader.found.offers_tools = any(map(offers_tools, answered)) or bool(reader.found.tool_calls)
    return reader.found


class _Reader:
    def __init__(self) -> None:
        self.found = Conversation()
        self._waiting: dict[int, AskedCall] = {}  # for their results, by their place among the calls
        # The log gives a repeated item as one object, so each is read once.
        self._inputs: dict[int, list[Input]] = {}
        self._seen_tools: set[int] = set()

    def read_request(self, exchange: Exchange) -> None:
        inputs, found = list(self._inputs_of(exchange)), self.found
        latest = list(takewhile(lambda one: one.role != "model", reversed(inputs)))
        for result in (one for one in reversed(latest) if one.role == "tool"):
            self._add_result(result, exchange.request.at)
        # A request that failed has shown the model nothing.
        if not (exchange.answered or (exchange.response and exchange.response.status == 200)):
            return
        for one in inputs:
            if one.text and one.text not in found.sent:
                found.sent[one.text] = len(found.tool_calls)
                if one.role == "user":
                    found.messages.append(Message(text=one.text, after_calls=len(found.tool_calls)))

    def read_reply(self, exchange: Exchange, turn: int) -> None:
        calls, reply = self.found.tool_calls, exchange.reply
        if reply.text:
            self.found.spoken.append(Message(text=reply.text, after_calls=len(calls)))
        for asked in reply.calls:
            self._waiting[len(calls)] = asked
            # An agent may start a tool while the reply is still arriving.
            began = exchange.request.at
            calls.append(ToolCall(name=asked.tool, arguments=asked.arguments, turn=turn, started_at=began))

    def _inputs_of(self, exchange: Exchange) -> Iterator[Input]:
        if not (api := exchange.api):
            return
        request = Node(exchange.request.body)
        yield Input("system", api.instructions(request))
        if id((tools := api.tools(request)).value) not in self._seen_tools and exchange.answered:
            self._seen_tools.add(id(tools.value))
            yield Input("system", all_text(tools))  # a skill or a tool can hold a record in its description
        for item in api.conversation(request):
            if id(item.value) not in self._inputs:
                self._inputs[id(item.value)] = api.read_item(item)
            yield from self._inputs[id(item.value)]

    def _add_result(self, result: Input, at: float) -> None:
        waiting = self._waiting.items()
        same_id = (place for place, asked in waiting if asked.id and asked.id == result.call_id)
        without_id = (place for place, asked in waiting if not asked.id and result.tool in ("", asked.tool))
        if (place := next(same_id, next(without_id, None))) is not None:
            del self._waiting[place]
            known = {"result": result.text, "ended_at": at, "outcome": "failed" if result.failed else None}
            self.found.tool_calls[place] = self.found.tool_calls[place].model_copy(update=known)
