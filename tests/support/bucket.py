"""As much of S3 as listing and reading need, on loopback."""

from urllib.parse import parse_qs, unquote, urlsplit

from support.servers import Server


def serve_bucket(files):
    """A bucket named `bucket`. A file of None is listed, and gone when it is read."""

    def answer(request):
        address = urlsplit(request.path)
        key, query = unquote(address.path).removeprefix("/bucket")[1:], parse_qs(address.query)
        if not key:
            entries = [
                f"<Contents><Key>{name}</Key><Size>{len(content or b'')}</Size></Contents>"
                for name, content in files.items()
                if name.startswith(query.get("prefix", [""])[0])
            ]
            listing = f"<KeyCount>{len(entries)}</KeyCount>{''.join(entries)}"
            return request.reply(200, f"<ListBucketResult>{listing}</ListBucketResult>".encode())
        if files.get(key) is None:
            return request.reply(404)
        first, last = request.headers.get("Range", f"bytes=0-{len(files[key])}")[6:].split("-")
        request.reply(200, files[key][int(first) : int(last) + 1])

    return Server(answer)
