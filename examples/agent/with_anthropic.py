"""Answers a question about a directory, with toolpen's tools and the Anthropic SDK's tool loop.

usage: with_anthropic.py DIRECTORY QUESTION
"""

import asyncio
import os
import sys

from anthropic import AsyncAnthropic
from anthropic.lib.tools.mcp import async_mcp_tool
from mcp import Client, StdioServerParameters


async def answer_question_with_agent(directory: str, question: str) -> str:
    command = StdioServerParameters(command="toolpen", args=["serve", "--folder", directory], env=dict(os.environ))
    async with Client(command, cache=None) as toolpen:
        tools = (await toolpen.list_tools()).tools
        runner = AsyncAnthropic().beta.messages.tool_runner(
            model=os.environ.get("MODEL", "claude-sonnet-5-6"),
            max_tokens=4096,
            max_iterations=30,
            system=f"Answer from the files in {directory}.",
            messages=[{"role": "user", "content": question}],
            tools=[async_mcp_tool(tool, toolpen.session) for tool in tools],
            betas=["inline-tools-2026-09-15"],  # for add_tools
            thread=False,
        )
        async for message in runner:
            # Adds the tools of any plugin that was installed since the previous turn.
            known_tools, tools = tools, (await toolpen.list_tools()).tools
            runner.add_tools(*(async_mcp_tool(tool, toolpen.session) for tool in tools if tool not in known_tools))
            text = "".join(block.text for block in message.content if block.type == "text")
        return text


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    print(asyncio.run(answer_question_with_agent(os.path.realpath(sys.argv[1]), sys.argv[2])))
