"""The tags around reasoning, and the control tokens, of the model families that people run."""

# Models that think in the user's language translate the tag too. Words that an answer might use
# as an XML element of its own, such as "analysis", are left out.
_REASONING_NAMES = """
    think thinking reasoning thought thoughts reasoning_scratchpad seed:think mm:think longcat_think
    思考 思考过程 思考過程 思维 思維 思维链 反思 推理 推理过程 推敲 推論 考え 생각 사고 추론
    pensamiento pensar razonamiento pensamento raciocínio pensée penser réflexion raisonnement
    denken gedanken nachdenken überlegung pensiero ragionamento myślenie düşünme düşünce
    размышление размышления рассуждение рассуждения мысли думаю роздуми تفكير सोच
"""

REASONING_CLOSERS = {
    **{
        f"<{name}>": f"</{name}>"
        for word in _REASONING_NAMES.split()
        for name in (word, word.upper(), word.title())
    },
    "[THINK]": "[/THINK]",  # Mistral
    "◁think▷": "◁/think▷",  # Kimi
    "<|START_THINKING|>": "<|END_THINKING|>",  # Cohere
    "<|begin_of_thought|>": "<|end_of_thought|>",
    "<|channel>thought": "<channel|>",  # Gemma
    "<|channel|>analysis<|message|>": "<|end|>",  # gpt-oss
}
"""The tag that closes each opening tag."""

_CONTROL_TOKENS = {
    "Qwen, SmolLM, Kimi": "<|im_end|> <|im_start|>assistant <|endoftext|>",
    "Llama": "<|eot_id|> <|eom_id|> <|eot|> <|eom|> <|end_of_text|>",
    "Mistral": "</s>",
    "Gemma": "<end_of_turn> </end_of_turn> <turn|> <eos> <|tool_response>",
    "DeepSeek": "<｜end▁of▁sentence｜> <｜begin▁of▁sentence｜> <|end_of_sentence|>",
    "MiniMax": "[e~[ ]<]minimax[>[ ]~b]ai ]~!b[ <end_of_sentence>",
    "GLM": "<|user|> <|assistant|> <|observation|> <|begin_of_box|> <|end_of_box|>",
    "gpt-oss, Phi": "<|end|> <|return|> <|call|> <|start|>assistant <|channel|>final<|message|> "
    "<|channel|>commentary<|message|>",
    "Cohere": "<|START_RESPONSE|> <|END_RESPONSE|> <|END_OF_TURN_TOKEN|>",
    "Hunyuan, Apertus, Nemotron": "<｜hy_place▁holder▁no▁2｜> <|assistant_end|> <SPECIAL_12>",
    "Others": "<|eos|> <|end_of_turn|> <seed:eos> [|endofturn|] <|role_end|> <|EOT|>",
}

CONTROL_TOKENS = frozenset(" ".join(_CONTROL_TOKENS.values()).split())
"""What ends a turn or frames a message, and means nothing to a reader."""
