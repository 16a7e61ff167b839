"""Reads and writes the text of manifests. A document that does not change keeps every byte."""

import io
import json
import re
from collections.abc import Iterator
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.constructor import DuplicateKeyError
from ruamel.yaml.error import MarkedYAMLError, YAMLError
from ruamel.yaml.representer import RoundTripRepresenter

from lease_identity.inject.objects import Injector
from lease_identity.inject.rules import Refusal

# In YAML, this starts a document even inside a block of text. kubectl splits there too.
_BEFORE_DOCUMENT = re.compile(r"^(?=---(?:\s|$))", re.MULTILINE)
_OTHER_NEWLINE = re.compile(r"\r\n?")
_NOT_SPACE = re.compile(r"\S")
_MAY_ASK = re.compile(r"lease-identity\\?/inject")


class _SpellsOutNull(RoundTripRepresenter):
    """The library writes a null as an empty value. This is for documents that say `null`."""


_SpellsOutNull.add_representer(
    type(None), lambda writer, _: writer.represent_scalar("tag:yaml.org,2002:null", "null")
)


def inject_text(text: str, injector: Injector) -> str:
    """YAML or JSON, with any number of documents. Raises `Refusal`."""
    original, text = text, _OTHER_NEWLINE.sub("\n", text)
    if (documents := _json_documents(text)) is not None:
        result = "".join(_inject_json(text, documents, injector))
    else:
        result = "".join(_inject_yaml(text, injector))
    if result == text:
        return original
    newline = _OTHER_NEWLINE.search(original)
    return result.replace("\n", newline[0]) if newline else result


def joined(texts: list[str]) -> str:
    """One stream. kubectl looks at its start to choose between JSON and YAML."""
    if len(texts) == 1:
        return texts[0]
    streams = [_json_documents(text) for text in texts]
    if all(stream is not None for stream in streams):
        return "".join(text.rstrip() + "\n" for text in texts)
    parts = []
    for text, stream in zip(texts, streams, strict=True):
        parts += [text] if stream is None else [text[start:end] for _, start, end in stream]
    return "".join("---\n" + part + ("" if part.endswith("\n") else "\n") for part in parts)


def _json_documents(text: str) -> list[tuple[Any, int, int]] | None:
    """Each document, with its start and its end. None if the text is not JSON."""
    documents, end = [], 0
    while content := _NOT_SPACE.search(text, end):
        start = content.start()
        try:
            document, end = json.JSONDecoder().raw_decode(text, start)
        except json.JSONDecodeError:
            return None
        documents.append((document, start, end))
    return documents


def _inject_json(
    text: str, documents: list[tuple[Any, int, int]], injector: Injector
) -> Iterator[str]:
    done = 0
    for document, start, end in documents:
        if injector.inject(document):
            indent = re.search(r"\n([ \t]*)", text[start:end])
            yield text[done:start]
            yield json.dumps(document, indent=indent and indent[1], ensure_ascii=text.isascii())
            done = end
    yield text[done:]


def _inject_yaml(text: str, injector: Injector) -> Iterator[str]:
    line = 1
    for part in _BEFORE_DOCUMENT.split(text):
        # A chart may have megabytes of other objects, and a parser that keeps comments is slow.
        yield _inject_document(part, line, injector) if _MAY_ASK.search(part) else part
        line += part.count("\n")


def _inject_document(text: str, line: int, injector: Injector) -> str:
    yaml = YAML()
    yaml.preserve_quotes = True
    yaml.width = 2**31  # Never fold a line.
    if ": null" in text:
        yaml.Representer = _SpellsOutNull
    head, body, tail = _cut(text)
    try:
        document = yaml.load(body)
    except (YAMLError, ValueError) as error:
        raise Refusal(_describe(error, line + head.count("\n"))) from None
    _copy_indentation(yaml, body)
    if not injector.inject(document):
        return text
    yaml.explicit_start = body.startswith("---")
    yaml.dump(document, result := io.StringIO())
    return head + result.getvalue() + tail


def _cut(text: str) -> tuple[str, str, str]:
    """What stands before the content, the content, and what follows an end marker."""
    head = re.match(r"(---[ \t]*(#.*)?\n)?([ \t]*(#.*)?\n)*", text)
    end = re.search(r"^\.\.\.(\s|$)", text, re.MULTILINE)
    start, stop = head.end() if head else 0, end.start() if end else len(text)
    return text[:start], text[start:stop], text[stop:]


def _copy_indentation(yaml: YAML, text: str) -> None:
    """Use that of the document's `metadata` and `containers`."""
    gap = r":[ \t]*(?:#.*)?\n(?:[ \t]*(?:#.*)?\n)*"
    if mapping := re.search(rf"^( *)metadata{gap}\1( +)", text, re.MULTILINE):
        yaml.indent(mapping=len(mapping[2]))
    if sequence := re.search(rf"^( *)containers{gap}\1( *)(- +)", text, re.MULTILINE):
        yaml.indent(sequence=len(sequence[2] + sequence[3]), offset=len(sequence[2]))


def _describe(error: Exception, first_line: int) -> str:
    """Without the text around the fault, which may be a secret."""
    if not (isinstance(error, MarkedYAMLError) and error.problem_mark):
        return f"the document at line {first_line} has a character or a value that is not valid"
    is_repeated = isinstance(error, DuplicateKeyError)
    problem = "this key is there twice; remove one" if is_repeated else error.problem
    return f"line {first_line + error.problem_mark.line}: {problem}"
