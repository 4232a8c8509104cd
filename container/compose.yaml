# Mosquitto and sinknode. In this directory: MQTT_PASSWORD=... docker compose up --detach
# Sensors log in to port 1883 as "sinknode", with that password.
name: sinknode

services:
  mosquitto:
    image: eclipse-mosquitto:2
    restart: unless-stopped
    environment:
      MQTT_PASSWORD: ${MQTT_PASSWORD:?choose a password for the broker}
    command:
      - sh
      - -ec
      - |
        rm -f /mosquitto/data/passwords
        mosquitto_passwd -b -c /mosquitto/data/passwords sinknode "$$MQTT_PASSWORD"
        chown mosquitto:mosquitto /mosquitto/data/passwords
        exec mosquitto -c /mosquitto/config/mosquitto.conf
    ports:
      - "1883:1883"
    volumes:
      - ./mosquitto.conf:/mosquitto/config/mosquitto.conf:ro,z
      - ../systemd/mosquitto-gateway.conf:/mosquitto/config/conf.d/gateway.conf:ro,z
      - broker-data:/mosquitto/data

  sinknode:
    build:
      context: ..
      dockerfile: Containerfile
    restart: unless-stopped
    depends_on: [mosquitto]
    environment:
      SINKNODE_PASSWORD: ${MQTT_PASSWORD}
    ports:
      # The status page has no login, so it is published on the host's loopback only.
      - "127.0.0.1:9883:9883"
    volumes:
      - ./sinknode.toml:/etc/sinknode/sinknode.toml:ro,z
      - state:/var/lib/sinknode
    read_only: true
    tmpfs: [/tmp]
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]

volumes:
  broker-data:
  state:
