services:
  mcp-router:
    build: .
    restart: unless-stopped
    ports:
      - 127.0.0.1:8000:8000
    environment:
      ALLOWED_MCP_HOSTS: mcp-router
    volumes:
      - data:/data

volumes:
  data:
