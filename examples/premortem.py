"""A pre-mortem. Try: moot run examples/premortem.py "We move the shop to a new host on Friday"."""

from pydantic import BaseModel, Field

from moot import Request, Result, ask, draft, fence, gather, pause


class Failure(BaseModel):
    story: str = Field(description="How the plan failed, in three sentences")


class Safeguards(BaseModel):
    actions: list[str] = Field(description="What to do beforehand, the most useful first")


def premortem(request: Request) -> dict[str, object]:
    plan = fence("plan", request.text)
    question = f"It is a year from now, and this plan has failed. What happened?\n{plan}"
    replies = gather(
        ask(seat, question, Failure, key=f"fail/{seat.name}") for seat in request.seats
    )
    stories = [reply.story for reply in replies if reply]

    draft(Result(outcome={"stories": stories}))
    limit = pause("What can you spend on safeguards?", ["an hour", "a week"], key="limit")

    told = "\n".join(fence("story", story) for story in stories)
    question = f"With {limit} to spend, how can this plan avoid these failures?\n{plan}\n{told}"
    safeguards = ask(request.seats[0], question, Safeguards, key="safeguards").result()
    return {"stories": stories, "actions": safeguards.actions}
