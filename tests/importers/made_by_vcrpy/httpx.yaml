interactions:
- request:
    body: "{\"q\":\"caf\xE9\"}"
    headers:
      accept:
      - '*/*'
      accept-encoding:
      - gzip, deflate, br
      authorization:
      - Bearer fake-token-123456
      connection:
      - keep-alive
      content-length:
      - '13'
      content-type:
      - application/json
      host:
      - 127.0.0.1:41541
      user-agent:
      - python-httpx/0.29.0
    method: POST
    uri: http://127.0.0.1:41541/v1/ask
  response:
    body:
      string: !!binary |
        H4sIAAAAAAACA6tWSswrLk8tUrJSystX0lEqTs4vSlWyMtQzNNBRKkmtKAFKJCemHV6pVAsA9VRc
        SisAAAA=
    headers:
      content-encoding:
      - gzip
      content-length:
      - '62'
      content-type:
      - application/json
      date:
      - Tue, 04 Mar 2025 10:00:00 GMT
      server:
      - test
    status:
      code: 200
      message: OK
version: 1
