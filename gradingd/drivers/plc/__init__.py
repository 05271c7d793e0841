"""The PLC: its register map, our half of the conversation, and Modbus TCP."""
