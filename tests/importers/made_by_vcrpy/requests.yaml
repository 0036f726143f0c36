interactions:
- request:
    body: '{"q": "caf\u00e9"}'
    headers:
      Accept:
      - '*/*'
      Accept-Encoding:
      - gzip, deflate, br, zstd
      Authorization:
      - Bearer fake-token-123456
      Connection:
      - keep-alive
      Content-Length:
      - '18'
      Content-Type:
      - application/json
      User-Agent:
      - python-requests/2.34.2
    method: POST
    uri: http://127.0.0.1:41541/v1/ask
  response:
    body:
      string: "{\"answer\":\"no\",\"score\":1.10,\"text\":\"caf\xE9\"}"
    headers:
      Content-Encoding:
      - gzip
      Content-Length:
      - '62'
      Content-Type:
      - application/json
      Date:
      - Tue, 04 Mar 2025 10:00:00 GMT
      Server:
      - test
    status:
      code: 200
      message: OK
version: 1
