import sys

from google import genai

client = genai.Client(http_options={"base_url": "http://model.test"})
print(client.models.generate_content(model="gemini-2.5-flash", contents=sys.argv[1]).text)
