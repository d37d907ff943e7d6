"""Rewrites a preprocessed .cu file in place, where a macro cannot: kernels' heads, dynamic shared
memory and inline PTX. Each instruction becomes a call of the function in include/ptx.h that has its
name, so one that is missing there is a compile error."""

import re
import sys
from pathlib import Path

STRING = r'"(?:[^"\\]|\\.)*"'
KERNEL = re.compile(
    r'extern\s+"C"\s+__global__\s+void\s+__launch_bounds__\s*\(([^,;{]*?)(?:,[^;{]*?)?\)'
    r"\s*(\w+)\s*\(\s*(const\s+)?(\w+)\s+(\w+)\s*\)"
)
DYNAMIC_SHARED = re.compile(r"extern\s+__shared__\s+(?:__align__\(\d+\)\s+)?(\w+)\s+(\w+)\[\]")
ASM = re.compile(rf"\basm\s*(?:volatile\s*)?\(((?:\s*{STRING})+)([^;]*)\)\s*;")
CONSTRAINT = re.compile(r'[:,\s]*"[=+]?[a-z]"\s*(?=\()')


def kernel(match: re.Match[str]) -> str:
    threads, name, const, kind, parameter = match.groups()
    declared = f"const {kind} &{parameter}" if const else f"{kind} {parameter}"
    head = f"static void {name}_body({declared})"
    record = f"emulator::kernel_of<{kind}, {name}_body>({threads})"
    return f"{head}; EXPORTED const emulator::Kernel kernel_{name} = {record}; {head}".replace(
        "EXPORTED", 'extern "C" __attribute__((visibility("default")))'
    )


def instruction(match: re.Match[str]) -> str:
    text = "".join(string[1:-1] for string in re.findall(STRING, match[1]))
    mnemonics = re.findall(r"(?:^|\\n)([a-z][\w.]*)", text)
    name = "_then_".join(dict.fromkeys(mnemonics)).replace(".", "_") or "nothing"
    operands = re.sub(r'[:\s]*("memory")?\s*$', "", match[2])
    return f"ptx::{name}({', '.join(CONSTRAINT.split(operands)[1:])});"


def rewrite(pattern: re.Pattern[str], replace, text: str) -> str:
    """Keeps the numbers of the lines."""

    def padded(match: re.Match[str]) -> str:
        new = replace(match)
        return new + "\n" * (match[0].count("\n") - new.count("\n"))

    return pattern.sub(padded, text)


def translate(text: str) -> str:
    text = rewrite(KERNEL, kernel, text)
    text = rewrite(ASM, instruction, text)
    text = DYNAMIC_SHARED.sub(r"\1 *const \2 = (\1 *)emulator::dynamic_shared()", text)
    text = re.sub(r"__align__\((\d+)\)", r"__attribute__((aligned(\1)))", text)
    text = re.sub(r"\b__noinline__\b(?!\s*[,)])", "", text)
    return re.sub(r"\b__shared__\b", "static", text)


if __name__ == "__main__":
    path = Path(sys.argv[1])
    path.write_text(translate(path.read_text()))
