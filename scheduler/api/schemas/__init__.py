"""The marshmallow schemas, which validate what comes in and make the OpenAPI document."""
