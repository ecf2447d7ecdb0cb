"""Answers a question about a directory, with toolpen's tools and the OpenAI Agents SDK.

usage: with_openai.py DIRECTORY QUESTION
"""

import asyncio
import os
import sys
from itertools import groupby
from typing import Any

from agents import Agent, OpenAIChatCompletionsModel, RunConfig, Runner
from agents.mcp import MCPServerStdio, MCPServerStdioParams
from agents.run import CallModelData, ModelInputData
from openai import AsyncAzureOpenAI, AsyncOpenAI


def move_images_to_user_messages(call: CallModelData[Any]) -> ModelInputData:
    """Chat Completions accepts no images in tool results, so they follow the results in a user message."""
    history: list[Any] = call.model_data.input
    items: list[Any] = []
    for _, group in groupby(history, key=lambda item: item.get("type")):
        images = []
        for item in group:
            parts = item["output"] if isinstance(item.get("output"), list) else []
            if image_parts := [part for part in parts if part["type"] == "input_image"]:
                images += image_parts
                item = item | {"output": [*parts, {"type": "input_text", "text": "The image follows."}]}
            items.append(item)
        if images:
            items.append({"role": "user", "content": images})
    return ModelInputData(items, call.model_data.instructions)


async def answer_question_with_agent(directory: str, question: str) -> str:
    client = AsyncAzureOpenAI() if "AZURE_OPENAI_ENDPOINT" in os.environ else AsyncOpenAI()
    model = OpenAIChatCompletionsModel(os.environ.get("MODEL", "gpt-5.6-luna"), client)
    command = MCPServerStdioParams(command="toolpen", args=["serve", "--folder", directory], env=dict(os.environ))
    async with MCPServerStdio(command, client_session_timeout_seconds=60) as toolpen:
        # The SDK lists the tools before each turn, so it detects plugins that are installed during the run.
        agent = Agent(
            "reader", instructions=f"Answer from the files in {directory}.", model=model, mcp_servers=[toolpen]
        )
        # Tracing would send the conversation to OpenAI, whichever endpoint is set.
        config = RunConfig(tracing_disabled=True, call_model_input_filter=move_images_to_user_messages)
        return str((await Runner.run(agent, question, max_turns=30, run_config=config)).final_output)


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    print(asyncio.run(answer_question_with_agent(os.path.realpath(sys.argv[1]), sys.argv[2])))
